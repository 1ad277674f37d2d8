def analyze(run): pass
