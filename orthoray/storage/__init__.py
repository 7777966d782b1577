"""The one package that knows which format a stored file has.

Each kind of file has a module here, with its format's number and the upgrades from earlier ones.
The rest of orthoray reads and writes today's content only.
"""
