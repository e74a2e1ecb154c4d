"""How a small model uses tools: it writes a few lines of Python, and code follows and checks them.

Asked for one call at a time, it drops an "if" and stops a lookup short. Shown a list, it picks,
compares and adds badly. Writing a program, with each result in sight, it does all of these well.
"""
