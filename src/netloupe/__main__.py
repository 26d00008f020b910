from netloupe.cli import main

main()
