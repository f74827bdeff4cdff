- name: squares
  instructions: How many black squares does the picture show?
  kind: number
  answer: 3
  images:
    squares.png:
      base64: iVBORw0KGgoAAAANSUhEUgAAADAAAAAQCAAAAAB1xaNtAAAAHklEQVR42mP4TyJgGKQaGKAALoiHP6qBdhqGeFoCAMSCPd/i98p2AAAAAElFTkSuQmCC
