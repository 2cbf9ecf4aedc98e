"""kopf's markers for a label, annotation or field that must exist, or must not."""

import kopf

PRESENT = kopf.PRESENT
ABSENT = kopf.ABSENT
