description: Harbor task directories
recognize: file == 'task.toml'
file_names: '(^|/)task\.toml$'
columns: {}
builder: harbor
task: built
