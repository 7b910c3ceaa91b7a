"""Forward-backward, Viterbi and expectation-maximisation, as sweeps of the circuit's own messages."""
