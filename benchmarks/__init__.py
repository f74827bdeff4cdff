"""Speed, as a ratio beside a peer in one run. `make bench` installs the peers and runs every benchmark."""
