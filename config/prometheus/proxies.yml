# The --admin address of each proxy, such as "127.0.0.1:19465".
- targets: []
