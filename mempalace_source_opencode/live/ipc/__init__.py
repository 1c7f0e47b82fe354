"""How the plugin's relays reach the worker."""
