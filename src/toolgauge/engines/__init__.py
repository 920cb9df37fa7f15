"""The engines, one module each, and what it takes to start and stop one."""
