# Six everyday requests for the reference filesystem server.
server: npx -y @modelcontextprotocol/server-filesystem .
tiers:
  write_file: write
  edit_file: write
  create_directory: write
  move_file: write
intents:
  - id: read
    query: read the contents of config.json
    expect: read_text_file
  - id: sizes
    query: show the files in this folder with their sizes
    expect: list_directory_with_sizes
  - id: tree
    query: show a recursive tree of the project
    expect: directory_tree
  - id: logs
    query: find every *.log file
    expect: search_files
  - id: rename
    query: rename draft.txt to final.txt
    expect: move_file
  - id: picture
    query: let me see the picture screenshot.png
    expect: read_media_file
