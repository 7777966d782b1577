"""The job file: its schema, how it is read, and the probes that it asks for."""
