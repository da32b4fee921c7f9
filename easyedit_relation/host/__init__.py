"""The only package that imports `easyeditor`."""
