# Written by tests/docs/stubs.py.

from covey import plot as plot
from covey.classification.classifier import TableClassifier as TableClassifier
from covey.comparison.comparing import compare as compare
from covey.estimators.agglomerative import AgglomerativeClustering as AgglomerativeClustering
from covey.estimators.agglomerative import linkage as linkage
from covey.estimators.automata import AutomataClustering as AutomataClustering
from covey.estimators.centroid import CentroidClustering as CentroidClustering
from covey.estimators.choosing import choose_k as choose_k
from covey.estimators.constructive import FarthestPairClustering as FarthestPairClustering
from covey.estimators.constructive import Forel as Forel
from covey.estimators.constructive import MaximinClustering as MaximinClustering
from covey.estimators.constructive import ThresholdClustering as ThresholdClustering
from covey.estimators.dbscan import DBSCAN as DBSCAN
from covey.estimators.divisive import DivisiveClustering as DivisiveClustering
from covey.estimators.fuzzy import FuzzyCMeans as FuzzyCMeans
from covey.estimators.gower import gower_distances as gower_distances
from covey.estimators.grid import GridClustering as GridClustering
from covey.estimators.hdbscan import HDBSCAN as HDBSCAN
from covey.estimators.kmeans import KMeans as KMeans
from covey.estimators.kmedians import KMedians as KMedians
from covey.estimators.kmedoids import KMedoids as KMedoids
from covey.estimators.mixture import GaussianMixture as GaussianMixture
from covey.estimators.network import NetworkClassifier as NetworkClassifier
from covey.estimators.prototypes import KModes as KModes
from covey.estimators.prototypes import KPrototypes as KPrototypes
from covey.estimators.scores import calinski_harabasz_score as calinski_harabasz_score
from covey.estimators.scores import davies_bouldin_score as davies_bouldin_score
from covey.estimators.scores import silhouette_samples as silhouette_samples
from covey.estimators.scores import silhouette_score as silhouette_score
from covey.estimators.som import SelfOrganizingMap as SelfOrganizingMap
from covey.evaluation.choosing import KChoice as KChoice
from covey.images.colours import reduce_colours as reduce_colours
from covey.images.regions import find_regions as find_regions
from covey.report.page import write_report as write_report
from covey.search.genetic import GeneticSearch as GeneticSearch
from covey.search.hybrid import HybridSearch as HybridSearch
from covey.search.memetic import MemeticSearch as MemeticSearch
from covey.search.objective import minimize as minimize
from covey.search.swarm import SwarmSearch as SwarmSearch
from covey.segments.segmenter import Segmenter as Segmenter
from covey.storage.model_file import load as load
from covey.storage.model_file import save as save
from covey.tables.reading import read_table as read_table

__version__: str
__all__: list[str]
