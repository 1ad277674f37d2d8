from stillery.cli.main import main

main()
