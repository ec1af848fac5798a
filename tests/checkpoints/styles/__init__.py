"""Networks written as each framework's tutorials write them, with their own evaluation loops."""
