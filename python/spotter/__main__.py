from spotter._tool import main

main()
