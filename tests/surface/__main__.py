"""`make surface`: records the present public surface, and names what that breaks."""

from .parts import RECORDS
from .record import FOLDER

for record in RECORDS:
    for line in record.broken(FOLDER):
        print(f"This break needs an upgrade step in CHANGELOG.md: {line}")
    record.write(FOLDER)
