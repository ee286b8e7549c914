"""Reports on runs. Reading and aggregation (`runs`, `history`, `curves`) need no matplotlib or torch."""
