"""Tables, intervals, plots and videos."""
def results_table(runs):
    return "\n".join(f"{m.id} {m.total('successes')} {m.mean_return}" for m in runs[0].members)
def draw_curves(runs, path): pass
