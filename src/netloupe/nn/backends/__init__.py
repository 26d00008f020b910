"""The back ends that run a recurrent layer, and the table that picks one."""
