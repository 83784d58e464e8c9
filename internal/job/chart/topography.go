package chart

import (
	"math"

	"github.com/bss/bss/internal/eeg/montage"
	"github.com/bss/bss/series"
)

// minElectrodes is the electrode count that a scalp topography needs.
const minElectrodes = 8

// electrode is a mixing weight at a 2-D scalp location.
type electrode struct{ x, y, weight float64 }

type topography []electrode

// findElectrodes returns the channels that have a scalp location and a non-zero weight.
func findElectrodes(channels []series.Channel, weights []float64) (t topography) {
	locations := montage.ProjectPositions(channels)
	for c := range channels {
		// The two gradiometers at one location have different orientations, so they form no scalar topography.
		if p, hasLocation := locations[c]; hasLocation && weights[c] != 0 && channels[c].Kind != series.Gradiometer {
			t = append(t, electrode{p.X, p.Y, weights[c]})
		}
	}
	return t
}

// interpolate returns the weight at (x, y) by inverse distance weighting.
func (t topography) interpolate(x, y float64) float64 {
	var sum, totalWeight float64
	for _, e := range t {
		squaredDistance := (x-e.x)*(x-e.x) + (y-e.y)*(y-e.y) + 0.02
		inverseDistanceWeight := 1 / (squaredDistance * squaredDistance * squaredDistance)
		sum, totalWeight = sum+inverseDistanceWeight*e.weight, totalWeight+inverseDistanceWeight
	}
	return sum / totalWeight
}

func (t topography) render() HTML {
	const imageSize, headRadius = 56, 1.3
	var maxMagnitude float64
	var markers HTML
	for _, e := range t {
		maxMagnitude = max(maxMagnitude, math.Abs(e.weight))
		radialScale := min(1, headRadius/math.Hypot(e.x, e.y))
		markers = Join(markers, formatHTML("M%.0f %.0fh0", 100*radialScale*e.x, -100*radialScale*e.y))
	}
	imageURL := divergingColormap.encodeImageURL(imageSize, imageSize, func(i, j int) float64 {
		x, y := headRadius*(float64(2*i+1)/imageSize-1), headRadius*(float64(2*j+1)/imageSize-1)
		return (1 + t.interpolate(x, y)/maxMagnitude) / 2
	})
	return formatHTML(`<figure class="scalp"><figcaption>Topography, nose up</figcaption><svg role="img" aria-label="Scalp topography" viewBox="-140 -150 280 290">`+
		`<image x="-130" y="-130" width="260" height="260" style="clip-path:circle(50%%)" href="%s"/>`+
		`<g fill="none" stroke="#1c2430" stroke-width="2"><circle r="130"/><path d="M-16 -129 0 -147 16 -129"/><path stroke-width="4" stroke-linecap="round" d="%s"/></g>`+
		`</svg><div class="legend">%s</div></figure>`, imageURL, markers, divergingColormap.renderColorBar("−", "+"))
}
