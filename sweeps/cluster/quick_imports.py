"""Imported first by the embedded Ray's workers, whose slots undo it.

Importing torch and Tune makes a million objects and no garbage, and looking for some takes a fifth of the time.
"""

import gc

gc.disable()
