"""A build's report, and the plots."""
