"""EC2NodeClasses: their controller, and what a launch needs from one."""
