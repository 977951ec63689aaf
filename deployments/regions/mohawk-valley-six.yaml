title: Mohawk Valley (six counties)
counties:
  NY: [Fulton, Herkimer, Montgomery, Oneida, Otsego, Schoharie]
