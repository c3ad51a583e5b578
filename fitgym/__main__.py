from fitgym.cli import main

main()
