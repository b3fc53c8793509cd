"""Runs a graph's regions, for any framework and at any sizes.

answers.py tunes a few problems for each layer, and choices.py derives from them a config for any size. packing.py packs
each tensor of weights once for the whole process. binding.py puts these together as native programs.
"""
