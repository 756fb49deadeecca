from jaxhint.cli import main

raise SystemExit(main())
