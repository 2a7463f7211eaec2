"""The plots of results, which `batpy.plots` makes public. They compute here, and draw with `batpy.plotting`."""
