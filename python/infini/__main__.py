"""`python -m infini` is the `infini` command."""

import sys

from infini._cli import main

sys.exit(main())
