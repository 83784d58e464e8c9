package cacgmm

import (
	"github.com/bss/bss/internal/linalg/dense"
	"github.com/bss/bss/internal/separator"
)

// SourceCount implements [separator.Separator].
func (m *Model) SourceCount() int { return len(m.Outputs) }

// ReferenceChannels implements [separator.Separator].
func (m *Model) ReferenceChannels() (channels []int) {
	for _, output := range m.Outputs {
		channels = append(channels, m.Microphones[output.Microphone])
	}
	return channels
}

// SelectSources implements [separator.Separator].
func (m *Model) SelectSources(sources []int) separator.Separator {
	selected := *m
	selected.Outputs = dense.SelectElements(m.Outputs, sources)
	return &selected
}
