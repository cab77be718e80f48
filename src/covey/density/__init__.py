"""Clusters as dense regions: DBSCAN, HDBSCAN and the grid."""
