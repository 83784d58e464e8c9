package room_test

import (
	"context"
	"fmt"
	"log"

	"github.com/bss/bss/room"
	"github.com/bss/bss/samples"
	"github.com/bss/bss/series"
)

func ExampleFit() {
	ctx := context.Background()
	responses, _ := samples.Room{}.Responses()
	recording, _ := samples.Convolve(series.Select(samples.Recordings(), []int{0, 1}), responses)

	model, diagnosis, err := room.Fit(ctx, recording, room.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	outputs, _ := model.Separate(recording) // computed as they are read
	fmt.Println(len(outputs.Info().Channels), "outputs; converged:", diagnosis.Converged)
	fmt.Println("the second has the reference channel", model.Microphone(1))
	// Output:
	// 2 outputs; converged: true
	// the second has the reference channel 1
}
