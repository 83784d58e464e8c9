package diarize

import (
	"math"
	"slices"

	"github.com/bss/bss/internal/linalg/kernel"
	"github.com/bss/bss/series"
	"gonum.org/v1/gonum/floats"
)

const (
	initialClusterBlocks = 8    // blocks per initial cluster: one second
	maxClusterCount      = 16   // at the start of resegmentation
	minSpeakerBlocks     = 5    // minimum total block weight of a speaker
	minActiveWeight      = 0.15 // a block with less weight is silence
	// switchPenalty is the Viterbi cost of a speaker change, in units of blocks that match their speaker perfectly.
	switchPenalty = 1
)

// clustering assigns a speaker label to each active block.
type clustering struct {
	fullBand, lowBand similarity // between blocks, over all bins and over the low band
	blockWeights      []float64  // in [0, 1]
	priorWeight       float64    // shrinks similarities with little weight toward zero
	// scale is the typical similarity of blocks from one source position.
	scale        float64
	labels       []int // cluster index per block, or -1
	clusterCount int
}

func newClustering(features spatialFeatures) *clustering {
	const fullWeightQuantile, priorFraction, neighborCount = 0.7, 0.05, 4
	c := &clustering{lowBand: features.computeSimilarity(0, features.lowBinCount), fullBand: features.computeSimilarity(features.lowBinCount, features.weights.Rows), labels: make([]int, features.weights.Cols)}
	kernel.AddScaled(c.fullBand.sums, 1, c.lowBand.sums)
	kernel.AddScaled(c.fullBand.weights, 1, c.lowBand.weights)
	totals := series.NewBlock(1, features.weights.Cols)
	kernel.SumRows(totals, features.weights)
	fullWeight := float64(kernel.ApproxQuantile(totals.Row(0), fullWeightQuantile)) + kernel.Epsilon
	for _, total := range totals.Row(0) {
		c.blockWeights = append(c.blockWeights, min(1, float64(total)/fullWeight))
	}
	c.priorWeight = priorFraction * floats.Max(c.fullBand.weights.Data)
	for i, weight := range c.blockWeights {
		var nearest [neighborCount]float64
		for j := range c.blockWeights {
			if v := c.fullBand.at(i, j, c.priorWeight); v > nearest[0] {
				nearest[0] = v
				slices.Sort(nearest[:])
			}
		}
		c.scale += weight * floats.Sum(nearest[:]) / neighborCount
	}
	c.scale = c.scale/(floats.Sum(c.blockWeights)+kernel.Epsilon) + kernel.Epsilon
	return c
}

// computePersistence returns the normalized similarity of blocks that are 0.5 to 1 s apart. It is about
// 1 if speakers take turns, and 0 if all speak simultaneously or there is only one.
func (c *clustering) computePersistence() float64 {
	var sum, weight float64
	for i := range c.blockWeights {
		for j := max(0, i-initialClusterBlocks); j <= i-initialClusterBlocks/2; j++ {
			sum, weight = sum+c.fullBand.sums.Row(i)[j], weight+c.fullBand.weights.Row(i)[j]
		}
	}
	return sum / (weight + kernel.Epsilon) / c.scale
}

// initClusters makes one cluster per second, merges the nearest pairs (agglomerative
// clustering) until at most maxClusterCount remain, and resegments.
func (c *clustering) initClusters() {
	for i, weight := range c.blockWeights {
		if c.labels[i] = i / initialClusterBlocks; weight < minActiveWeight {
			c.labels[i] = -1
		}
	}
	c.clusterCount = len(c.blockWeights)/initialClusterBlocks + 1
	c.removeSmallClusters(initialClusterBlocks / 4)
	for clusters := c.fullBand.mergeSets(c.labels, c.clusterCount); c.clusterCount > maxClusterCount; c.clusterCount-- {
		minDistance, kept, merged := math.Inf(1), 0, 1
		for i := range c.clusterCount {
			for j := range i {
				if distance := clusters.computeDistance(i, j, c.priorWeight); distance < minDistance {
					minDistance, kept, merged = distance, j, i
				}
			}
		}
		mapping := series.Indices(c.clusterCount)
		mergeLabel(mapping, merged, kept)
		mergeLabel(c.labels, merged, kept)
		clusters = clusters.mergeSets(mapping, c.clusterCount-1)
	}
	c.resegment()
}

// mergeLabel replaces the label from with to, and decrements the labels above from so that they stay consecutive.
func mergeLabel(labels []int, from, to int) {
	for i, label := range labels {
		if label == from {
			label = to
		}
		if label > from {
			label--
		}
		labels[i] = label
	}
}

// removeCluster deletes cluster k, and labels its blocks -1.
func (c *clustering) removeCluster(k int) {
	mergeLabel(c.labels, k, -1)
	c.clusterCount--
}

// computeClusterSizes returns the total block weight of each cluster.
func (c *clustering) computeClusterSizes() []float64 {
	sizes := make([]float64, c.clusterCount)
	for i, label := range c.labels {
		if label >= 0 {
			sizes[label] += c.blockWeights[i]
		}
	}
	return sizes
}

func (c *clustering) removeSmallClusters(minSize float64) {
	for k, size := range slices.Backward(c.computeClusterSizes()) {
		if size < minSize {
			c.removeCluster(k)
		}
	}
}

// resegment reassigns the blocks to clusters by Viterbi decoding, in which switchPenalty suppresses short turns.
func (c *clustering) resegment() {
	for iteration := 0; iteration < 2 && c.clusterCount > 0; iteration++ {
		clusterToBlock := c.fullBand.mergeRows(c.labels, c.clusterCount)
		clusterToCluster := clusterToBlock.mergeColumns(c.labels, c.clusterCount)
		scores, backPointers := make([]float64, c.clusterCount), make([]int, len(c.labels)*c.clusterCount)
		for i, weight := range c.blockWeights {
			best := floats.MaxIdx(scores)
			switchScore := scores[best] - switchPenalty
			for k := range scores {
				if backPointers[i*c.clusterCount+k] = k; switchScore > scores[k] {
					scores[k], backPointers[i*c.clusterCount+k] = switchScore, best
				}
				scores[k] += weight * (clusterToBlock.at(k, i, 0) - max(0, clusterToCluster.at(k, k, 0))/2) / c.scale
			}
		}
		k := floats.MaxIdx(scores)
		for i, weight := range slices.Backward(c.blockWeights) {
			if c.labels[i] = k; weight < minActiveWeight {
				c.labels[i] = -1
			}
			k = backPointers[i*c.clusterCount+k]
		}
		c.removeSmallClusters(minSpeakerBlocks)
	}
}

// A cluster is a distinct speaker if it exceeds both thresholds.
const (
	// minHullDistance applies to its squared distance from the convex hull of the other clusters,
	// divided by clustering.scale. Overlapping speech lies inside that hull.
	minHullDistance = 0.7
	// minLowBandRatio applies to its low-band distance from another cluster, divided by the full-band distance. A speaker
	// who moves slightly differs only at high frequencies: the ratio is at most 0.2, against 0.24 or more for two speakers.
	minLowBandRatio = 0.21
)

// pruneClusters removes the least distinct cluster until shouldStop accepts its distinctness.
// It returns the distinctness of the last cluster removed.
func (c *clustering) pruneClusters(shouldStop func(distinctness float64) bool) (lastRemoved float64) {
	for ; c.clusterCount > 1; c.resegment() {
		k, distinctness := c.findLeastDistinct()
		if shouldStop(distinctness) {
			break
		}
		lastRemoved = distinctness
		c.removeCluster(k)
	}
	return lastRemoved
}

// findLeastDistinct returns the cluster that is least likely to be a speaker, and its distinctness, which exceeds 1 for a speaker.
func (c *clustering) findLeastDistinct() (index int, minDistinctness float64) {
	fullBand, lowBand, sizes := c.fullBand.mergeSets(c.labels, c.clusterCount), c.lowBand.mergeSets(c.labels, c.clusterCount), c.computeClusterSizes()
	minDistinctness = math.Inf(1)
	for k := range c.clusterCount {
		distinctness := fullBand.computeHullDistance(k) / c.scale / minHullDistance
		for j := range c.clusterCount {
			if sizes[j] > sizes[k] {
				distinctness = min(distinctness, lowBand.computeDistance(k, j, 0)/max(fullBand.computeDistance(k, j, 0), kernel.Epsilon)/minLowBandRatio)
			}
		}
		if distinctness < minDistinctness {
			index, minDistinctness = k, distinctness
		}
	}
	return index, minDistinctness
}

// computeHullDistance returns the squared distance of set k from the convex hull of the other sets, by the Frank-Wolfe algorithm.
func (s similarity) computeHullDistance(k int) float64 {
	const iterationCount = 30
	others := slices.Delete(series.Indices(s.sums.Rows), k, k+1)
	innerProduct := func(i, j int) float64 { // of the two sets' offsets from set k
		return s.at(others[i], others[j], 0) - s.at(k, others[i], 0) - s.at(k, others[j], 0) + s.at(k, k, 0)
	}
	gradient, distance := make([]float64, len(others)), 0.0 // inner products of the iterate with each set, and with itself
	for iteration := range iterationCount {
		j, stepSize := floats.MinIdx(gradient), 1.0
		if iteration > 0 {
			stepSize = min(max((distance-gradient[j])/max(distance-2*gradient[j]+innerProduct(j, j), kernel.Epsilon), 0), 1)
		}
		distance = (1-stepSize)*(1-stepSize)*distance + 2*stepSize*(1-stepSize)*gradient[j] + stepSize*stepSize*innerProduct(j, j)
		for i := range gradient {
			gradient[i] += stepSize * (innerProduct(i, j) - gradient[i])
		}
	}
	return distance
}

// computeExplainedFraction returns the fraction of the spatial variation between blocks that the labels explain. It is near 1
// if each cluster holds one source. The variation is the product of the low-band and high-band similarities, which
// leaves out what only one band shows: estimation noise, and small movements.
func (c *clustering) computeExplainedFraction() float64 {
	high := similarity{c.fullBand.sums.Clone(), c.fullBand.weights.Clone()}
	kernel.AddScaled(high.sums, -1, c.lowBand.sums)
	kernel.AddScaled(high.weights, -1, c.lowBand.weights)
	lowMeans, highMeans := c.lowBand.mergeSets(c.labels, c.clusterCount), high.mergeSets(c.labels, c.clusterCount)
	explained, total := 0.0, kernel.Epsilon
	for i, a := range c.labels {
		for j, b := range c.labels[:i] {
			if weightProduct := c.lowBand.weights.Row(i)[j] * high.weights.Row(i)[j]; min(a, b) >= 0 && weightProduct > 0 {
				weight := math.Sqrt(weightProduct)
				explained += weight * lowMeans.at(a, b, 0) * highMeans.at(a, b, 0)
				total += weight * c.lowBand.at(i, j, 0) * high.at(i, j, 0)
			}
		}
	}
	return explained / total
}
