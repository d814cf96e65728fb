from stormproxy.cli import main

main()
