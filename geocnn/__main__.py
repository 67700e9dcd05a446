import sys

from geocnn.cli import main

sys.exit(main())
