"""The ideal observer: Kalman filtering, Rauch-Tung-Striebel smoothing, forecasts and draws."""
