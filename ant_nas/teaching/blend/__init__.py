"""The built-in teacher of tables: networks, boosted trees and extra trees, blended on folds."""
