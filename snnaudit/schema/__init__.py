"""Plain records that cross layers and are stored in files. Nothing here imports torch."""
