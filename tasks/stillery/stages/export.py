def export(run): pass
