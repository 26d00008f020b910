"""The ways to run a recurrent layer, and the table that picks one."""
