"""The built-in teacher of tables: networks and boosted trees, blended on folds."""
