"""The vocabulary that every part of tunery shares: problems, layouts, targets and answers."""
