format: 1
description: Your own spoken words in class folders, for a live microphone (--data)
extends: signals
data: {background: true}
recipes:
  fast:
    # In a stream, a word lies anywhere in the window, and in a room's noise.
    augment: {slide: 0.2, noise: 0.3}
