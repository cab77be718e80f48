# Written by tests/docs/stubs.py.

from covey import plot as plot
from covey.auto.estimator import AutoCluster as AutoCluster
from covey.automata.estimator import AutomataClustering as AutomataClustering
from covey.centroid.estimator import CentroidClustering as CentroidClustering
from covey.classification.classifier import TableClassifier as TableClassifier
from covey.comparison.comparing import compare as compare
from covey.constrained.estimator import ConstrainedKMeans as ConstrainedKMeans
from covey.constructive.estimator import FarthestPairClustering as FarthestPairClustering
from covey.constructive.estimator import Forel as Forel
from covey.constructive.estimator import MaximinClustering as MaximinClustering
from covey.constructive.estimator import ThresholdClustering as ThresholdClustering
from covey.density.dbscan import DBSCAN as DBSCAN
from covey.density.grid import GridClustering as GridClustering
from covey.density.hdbscan import HDBSCAN as HDBSCAN
from covey.distances.gower import gower_distances as gower_distances
from covey.evaluation.choose_k import choose_k as choose_k
from covey.evaluation.choosing import KChoice as KChoice
from covey.evaluation.scores import calinski_harabasz_score as calinski_harabasz_score
from covey.evaluation.scores import davies_bouldin_score as davies_bouldin_score
from covey.evaluation.scores import silhouette_samples as silhouette_samples
from covey.evaluation.scores import silhouette_score as silhouette_score
from covey.fuzzy.estimator import FuzzyCMeans as FuzzyCMeans
from covey.genie.estimator import Genie as Genie
from covey.hierarchy.agglomerative import AgglomerativeClustering as AgglomerativeClustering
from covey.hierarchy.agglomerative import linkage as linkage
from covey.hierarchy.divisive import DivisiveClustering as DivisiveClustering
from covey.images.colours import find_regions as find_regions
from covey.images.colours import reduce_colours as reduce_colours
from covey.kmeans.estimator import KMeans as KMeans
from covey.kmedians.estimator import KMedians as KMedians
from covey.kmedoids.estimator import KMedoids as KMedoids
from covey.kprototypes.estimator import KModes as KModes
from covey.kprototypes.estimator import KPrototypes as KPrototypes
from covey.leiden.estimator import Leiden as Leiden
from covey.mixture.estimator import GaussianMixture as GaussianMixture
from covey.neighbours.graph import kneighbors as kneighbors
from covey.network.estimator import NetworkClassifier as NetworkClassifier
from covey.report.page import write_report as write_report
from covey.sampled.estimator import SampledClustering as SampledClustering
from covey.search.genetic import GeneticSearch as GeneticSearch
from covey.search.hybrid import HybridSearch as HybridSearch
from covey.search.memetic import MemeticSearch as MemeticSearch
from covey.search.objective import minimize as minimize
from covey.search.swarm import SwarmSearch as SwarmSearch
from covey.segments.segmenter import Segmenter as Segmenter
from covey.som.estimator import SelfOrganizingMap as SelfOrganizingMap
from covey.spectral.estimator import SpectralClustering as SpectralClustering
from covey.storage.model_file import load as load
from covey.storage.model_file import save as save
from covey.tables.io.reading import read_table as read_table
from covey.umap.estimator import UMAP as UMAP

__version__: str
__all__: list[str]
