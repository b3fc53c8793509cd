"""One graph under every framework, so that a model gives the same problems wherever it came from.

A front end only translates its framework's operators into nodes (nodes.py, ops.py), whose sizes may be symbolic
(sizes.py). `schedule.schedule` then runs each pass once, for all sizes:

1. patterns/ recognizes what a model spells out, such as layer norm, GELU and attention.
2. lowering.py turns nodes into layers (rules/), fuses what follows into them (fusion.py), and follows views
   (views.py), which chooses the layouts.
3. schedule.py drops what nothing needs, and cuts the rest into regions and steps for the framework.

One rule keeps this safe: the framework can still compute every node that it had. A pass only offers a faster way, so
whatever a pass cannot prove, it leaves alone.
"""
