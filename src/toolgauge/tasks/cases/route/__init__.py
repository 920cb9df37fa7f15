"""Cases on live tools. One with a `route` is judged by the state that it leaves, whichever calls led there."""
