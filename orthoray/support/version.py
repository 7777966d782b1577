"""The package's version. It lies here so that no module has to import the package's top."""

__version__ = "0.2.0"
