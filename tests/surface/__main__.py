"""`make surface`: records what has been added to the public surface."""

import sys

from .parts import PARTS
from .record import FOLDER, BreakError

status = 0
for record, describe in PARTS.items():
    try:
        for line in record.update(FOLDER, describe()):
            print(f"{record.name}: added {line}")
    except BreakError as error:
        print(error, file=sys.stderr)
        status = 1
sys.exit(status)
