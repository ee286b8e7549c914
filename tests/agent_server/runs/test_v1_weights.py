import numpy as np

from agent_server.runs.migrations.v1_weights import rename_weights

V1_ARRAYS = {
    "controller10.average.lstm.incoming.bias": np.ones(4),
    "chooser.target.values.weight": np.ones(2),
    "classifier.squares.0": np.ones(3),
    "critic.log.0.previous": np.ones(1),
}


def test_checkpoint_keys_are_renamed_and_the_second_lstm_bias_is_zero():
    expected = {
        "controller10.average.lstm.bias_ih": np.ones(4),
        "controller10.average.lstm.bias_hh": np.zeros(4),
        "meta_q_network.target.q_head.weight": np.ones(2),
        "meta_classifier.squares.0": np.ones(3),
        "critic.log.0.previous": np.ones(1),
    }
    np.testing.assert_equal(rename_weights(V1_ARRAYS, {}, "h-dqn"), expected)


def test_a_plugin_keeps_its_keys():
    assert rename_weights(V1_ARRAYS, {}, "my_agent:MyAgent").keys() == V1_ARRAYS.keys()
