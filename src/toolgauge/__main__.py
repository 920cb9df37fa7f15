"""`python -m toolgauge`."""

import sys

from toolgauge.cli import main

sys.exit(main())
