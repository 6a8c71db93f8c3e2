"""From ATen's schemas to operators: `schemas` parses, `rules` decides, the others emit."""
