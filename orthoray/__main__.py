from orthoray.cli import main

main()
